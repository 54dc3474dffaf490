# Kafka with SCRAM and a private certificate authority. No Azure service is required.
image:
  repository: registry.example/ehbilling
consumerGroups:
  - name: ehbilling
settings:
  CURRENCY: eur
  SOURCE: kafka
  KAFKA_BROKERS: [kafka-0.example:9093, kafka-1.example:9093]
  KAFKA_TOPIC: billing-events
  KAFKA_TLS: true
  KAFKA_SASL_MECHANISM: scram-sha-512
  KAFKA_SASL_USERNAME: ehbilling
secrets:
  DATABASE_URL: {name: ehbilling}
  STRIPE_API_KEY: {name: ehbilling}
  KAFKA_SASL_PASSWORD: {name: kafka-user, key: password}
  TLS_CA: {name: kafka-ca, key: ca.crt}
keda:
  enabled: true
