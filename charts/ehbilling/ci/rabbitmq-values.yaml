# RabbitMQ. The queue must exist. No Azure service is required.
image:
  repository: registry.example/ehbilling
settings:
  CURRENCY: event
  IDENTITY: order
  SOURCE: rabbitmq
  RABBITMQ_QUEUE: billing-events
secrets:
  DATABASE_URL: {name: ehbilling}
  STRIPE_API_KEY: {name: ehbilling}
  RABBITMQ_URL: {name: ehbilling}
keda:
  enabled: true
