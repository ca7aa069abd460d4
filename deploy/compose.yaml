# A Dask scheduler, its workers, Prefect, the schedule and the page, on one machine.
# docs/guides/deployment.md says how to start them.
# Each listens on the project's own network. Only the three pages are published, and only on loopback.
name: tagprop

x-service: &service
  image: tagprop
  pull_policy: never
  init: true
  restart: unless-stopped
  volumes:
    # Take away `:ro` for sidecars to be exported beside the photos.
    - ${PHOTOS:?Set PHOTOS to the folder of images}:/photos:ro
    - ./config:/config:ro
    - data:/data
    - home:/home/tagprop

services:
  # Whoever reaches Dask can run code, so Dask admits only the holders of this key. It is generated once.
  key:
    <<: *service
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    restart: "no"
    command:
      - sh
      - -c
      - >-
        umask 077 && cd /home/tagprop/ && test -s dask.pem ||
        { openssl req -x509 -newkey rsa:2048 -nodes -days 36500 -subj /CN=tagprop -keyout new.key -out new.pem
        && cat new.key >> new.pem && rm new.key && mv new.pem dask.pem; }

  scheduler:
    <<: *service
    command: >-
      dask scheduler --host scheduler --port 8786 --dashboard-address scheduler:8787
      --protocol tls --tls-ca-file /home/tagprop/dask.pem --tls-cert /home/tagprop/dask.pem
    depends_on:
      key: {condition: service_completed_successfully}
    environment: &dashboard
      BOKEH_ALLOW_WS_ORIGIN: 127.0.0.1,localhost  # By default any page may open the dashboard's websockets.
    ports: ["127.0.0.1:8787:8787"]

  worker:
    <<: *service
    command: >-
      dask worker tls://scheduler:8786 --nthreads 1 --memory-limit ${WORKER_MEMORY:-6GB}
      --dashboard-address 127.0.0.1:0
      --protocol tls --tls-ca-file /home/tagprop/dask.pem --tls-cert /home/tagprop/dask.pem
    environment: *dashboard
    depends_on: [scheduler]
    deploy:
      replicas: ${WORKERS:-2}

  prefect:
    <<: *service
    # It allows no foreign origin, and needs a secret. It generates that in the volume `home`, where the
    # schedule finds it.
    command: python -m tagprop_flows.prefect_server prefect 4200
    depends_on: [scheduler]  # For its image.
    ports: ["127.0.0.1:4200:4200"]
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://prefect:4200/api/health').raise_for_status()"]
      interval: 10s
      start_period: 3m

  schedule:
    <<: *service
    command: tagprop schedule --config /config/tagprop.toml
    environment:
      PREFECT_API_URL: http://prefect:4200/api
      TAGPROP_SCHEDULER: tls://scheduler:8786
      TAGPROP_TLS_CA: /home/tagprop/dask.pem
      TAGPROP_TLS_CERTIFICATE: /home/tagprop/dask.pem
      TAGPROP_NOTIFY:  # Passed on where it is set.
    depends_on:
      prefect: {condition: service_healthy}
      worker: {condition: service_started}
    healthcheck:
      test: [CMD, tagprop, health, --config, /config/tagprop.toml]
      interval: 10m
      timeout: 2m

  ui:
    <<: *service
    command: tagprop ui --config /config/tagprop.toml --host ui --port 8765
    environment:
      TAGPROP_UI_TOKEN: ${TAGPROP_UI_TOKEN:?Set TAGPROP_UI_TOKEN to a secret of 16 characters or more}
    depends_on: [scheduler]  # For its image.
    ports: ["127.0.0.1:8765:8765"]

volumes:
  data:  # The store, and the log of decisions. Back that up.
  home:  # Models, compiled code, Dask's key, and Prefect's database and secret.
