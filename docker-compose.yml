# docs/operations.md explains the three settings that this needs.
name: buyagain

x-buyagain: &buyagain
  build: .
  read_only: true
  tmpfs: /tmp
  cap_drop: [ALL]

x-settings: &settings
  BUYAGAIN_DATABASE_URL: postgresql://buyagain@postgres/buyagain
  PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for Postgres}

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: buyagain
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for Postgres}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, buyagain]
      interval: 2s
      retries: 30
    restart: unless-stopped

  redis:
    image: redis:7
    command: [redis-server, --save, "", --maxmemory, 512mb, --maxmemory-policy, allkeys-lru]
    restart: unless-stopped

  trainer:
    <<: *buyagain
    entrypoint: [sh, -c]
    # Only on the first start, or each restart would undo a rollback.
    command: [test -s models/active || (buyagain import /orders && buyagain train)]
    environment: *settings
    volumes:
      - work:/var/lib/buyagain
      - ${ORDERS:?name the folder of order files}:/orders:ro
    healthcheck:
      disable: true
    depends_on:
      postgres:
        condition: service_healthy

  retrainer:
    <<: *buyagain
    command: [train, --every, "${RETRAIN_EVERY:-24h}"]
    environment: *settings
    volumes:
      - work:/var/lib/buyagain
    healthcheck:
      disable: true
    depends_on:
      trainer:
        condition: service_completed_successfully
    restart: unless-stopped

  service:
    <<: *buyagain
    command: [serve, --host, 0.0.0.0, --workers, "${WORKERS:-2}"]
    environment:
      <<: *settings
      BUYAGAIN_REDIS_URL: redis://redis:6379/0
      BUYAGAIN_API_KEYS: ${BUYAGAIN_API_KEYS:?set read:KEY,write:KEY}
      BUYAGAIN_SHOPIFY_SECRET: ${BUYAGAIN_SHOPIFY_SECRET:-}
      BUYAGAIN_SHOPIFY_NOTIFICATIONS_SECRET: ${BUYAGAIN_SHOPIFY_NOTIFICATIONS_SECRET:-}
      BUYAGAIN_WOOCOMMERCE_SECRET: ${BUYAGAIN_WOOCOMMERCE_SECRET:-}
      BUYAGAIN_TOKEN_SECRET: ${BUYAGAIN_TOKEN_SECRET:-}
      BUYAGAIN_ALLOWED_ORIGINS: ${BUYAGAIN_ALLOWED_ORIGINS:-}
      BUYAGAIN_KEEP_ALIVE_SECONDS: ${BUYAGAIN_KEEP_ALIVE_SECONDS:-}
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - work:/var/lib/buyagain
    depends_on:
      trainer:
        condition: service_completed_successfully
      redis:
        condition: service_started
    stop_grace_period: 30s
    restart: unless-stopped

volumes:
  postgres:
  work:
