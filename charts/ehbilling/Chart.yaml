apiVersion: v2
name: ehbilling
description: Charges billing events from Event Hubs, Kafka or RabbitMQ through Stripe, exactly once
type: application
version: 0.1.0
appVersion: "0.1.0"
# The disruption budget's unhealthyPodEvictionPolicy is stable since Kubernetes 1.31.
kubeVersion: ">=1.31.0-0"
