# Self-play training: see docs/deployment.md.
name: diplo-gen

x-confined: &confined
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: { max-size: 20m }

x-build: &build
  context: ..
  dockerfile: docker/Dockerfile
  target: generator

# Your own DIPLO_GEN_TOKEN, from the shell or .env, wins over the one that `init` draws.
x-token: &token
  DIPLO_GEN_TOKEN: ${DIPLO_GEN_TOKEN:-}
  DIPLO_GEN_TOKEN_FILE: /secrets/token

services:
  # Writes the token and the first models, unless they are there, and ends.
  init:
    <<: *confined
    build: *build
    command:
      - sh
      - -ec
      - |
        [ -s /secrets/token ] ||
          (umask 077; python -c 'import secrets; print(secrets.token_urlsafe())' > /secrets/token)
        ls /models/player/[0-9]*/saved_model.pb > /dev/null 2>&1 ||
          diplo-gen init-model /models/player --player model
        # TensorFlow Serving does not read its config again until every model in it has a version.
        ls /models/opponent/[0-9]*/saved_model.pb > /dev/null 2>&1 || {
          first=$$(ls /models/player | grep -x '[0-9]*' | sort -n | head -n 1)
          mkdir -p /models/opponent
          cp -rT /models/player/$$first /models/opponent/.first
          mv /models/opponent/.first /models/opponent/$$first
        }
    volumes:
      - models:/models
      - secrets:/secrets
    network_mode: none
    restart: "no"

  serving:
    <<: *confined
    image: tensorflow/serving:2.20.0
    user: "10001:10001"
    # A version that does not load ends a server that is starting, but not one that is running. So
    # this one starts with no models, and finds the given config once its port is open. Unlike the
    # image's own entrypoint, this also passes signals on.
    entrypoint:
      - bash
      - -ec
      - |
        for flag; do [[ $$flag != --model_config_file=* ]] || given=$${flag#*=}; done
        config=$$(mktemp)
        echo 'model_config_list {}' > $$config
        {
          until true 2> /dev/null < /dev/tcp/127.0.0.1/8500; do kill -0 $$$$; sleep 0.1; done
          ln -sf $$given $$config
        } &
        exec $$MODEL_SERVER "$$@" --model_config_file=$$config
      - serving
    environment:
      MODEL_SERVER: tensorflow_model_server
    command:
      - --port=8500
      - --rest_api_port=8501
      - --model_config_file=/config/models.config
      - --model_config_file_poll_wait_seconds=5
      - --enable_batching=true
      - --batching_parameters_file=/config/batching.config
      - --enable_serialization_as_tensor_content=true
      # Without it, a model from jax2tf or with jit_compile loads, and then fails every request.
      - --xla_cpu_compilation_enabled=true
      # A version whose retries are spent is never tried again, and each retry holds up later ones.
      - --max_num_load_retries=3
      - --load_retry_interval_micros=2000000
      # Requests beyond this are refused. A worker has two in flight for each version in its games.
      - --grpc_max_threads=256
    volumes:
      # Without nocopy, the still empty volume would take this image's owner of /models: root.
      - { type: volume, source: models, target: /models, read_only: true, volume: { nocopy: true } }
      - ../serving:/config:ro
    # No port is published, since TensorFlow Serving checks no token.
    healthcheck:
      # The image has no curl. The status route would list every version that was ever loaded.
      test:
        - CMD-SHELL
        - >-
          bash -c 'exec 3<>/dev/tcp/127.0.0.1/8501 &&
          printf "GET /v1/models/player/metadata HTTP/1.0\r\n\r\n" >&3 &&
          grep -q signature_def <&3'
      interval: 10s
      timeout: 5s
      start_period: 2m
    depends_on:
      init: { condition: service_completed_successfully }
    restart: unless-stopped

  generator:
    <<: *confined
    build: *build
    command:
      - diplo-gen
      - serve
      - --out=/data/run
      - --host=0.0.0.0
      - --insecure # The containers' network is private, and the ports are published on loopback.
      - --port=8600
      - --http-port=8601
      - --serving=serving:8500
      - --serving-folder=/models
      - --mode=${DIPLO_GEN_MODE:-self-play}
      # What `diplo-gen train` gives a generator of its own. It takes them from here.
      - --record=compact
      - --gamma=0.96
      - --advantage_fn=v_trace
      - --lambda_=0.75
      - --update_phases=16
      # Play goes on while the learner works and while its version loads.
      - --quotas-ahead=1
    environment: *token
    volumes:
      - games:/data
      - models:/models # to copy past versions to /models/opponent
      - secrets:/secrets:ro
    ports: ["127.0.0.1:8600:8600", "127.0.0.1:8601:8601"]
    healthcheck:
      test:
        - CMD-SHELL
        - >-
          python -c "import http.client;
          server = http.client.HTTPConnection('127.0.0.1:8601');
          server.request('GET', '/healthz');
          reply = server.getresponse();
          print(reply.read().decode());
          raise SystemExit(reply.status != 200)"
      interval: 10s
      timeout: 5s
      start_period: 2m
    depends_on:
      serving: { condition: service_healthy }
    restart: unless-stopped
    stop_grace_period: 1m

  learner:
    <<: *confined
    build: { <<: *build, target: learner }
    command:
      - diplo-gen
      - train
      - --server=generator:8600
      - --insecure
      - --model_base_path=/models/player
      - --out=/data/learner
    environment: *token
    volumes:
      - learner:/data
      - models:/models
      - secrets:/secrets:ro
    depends_on:
      generator: { condition: service_healthy }
    restart: unless-stopped
    stop_grace_period: 1m

volumes:
  games:
  learner:
  models:
  secrets:
