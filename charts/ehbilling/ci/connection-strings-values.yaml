# Minimal configuration: Event Hubs by connection string, and one Secret whose keys are the settings' names.
image:
  repository: registry.example/ehbilling
settings:
  CURRENCY: usd
secrets:
  DATABASE_URL: {name: ehbilling}
  STRIPE_API_KEY: {name: ehbilling}
  EVENTHUB_CONNECTION_STRING: {name: ehbilling}
  BLOB_CONNECTION_STRING: {name: ehbilling}
