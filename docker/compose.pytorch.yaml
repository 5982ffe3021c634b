# docker compose -f compose.yaml -f compose.pytorch.yaml up --build
# A PyTorch learner, and the embedded model server, which loads model.pt2 and model.onnx.

x-pytorch: &pytorch
  build: { context: .., dockerfile: docker/Dockerfile, target: pytorch }

x-program: &program /learner/${DIPLO_GEN_LEARNER:-pytorch_learner.py}
x-folder: &folder ${DIPLO_GEN_LEARNER_FOLDER:-../examples}:/learner:ro

services:
  init:
    <<: *pytorch
    command:
      - sh
      - -ec
      - |
        [ -s /secrets/token ] ||
          (umask 077; python -c 'import secrets; print(secrets.token_urlsafe())' > /secrets/token)
        mkdir -p /models/player /models/opponent
        ls /models/player | grep -qx '[0-9]*' || python "$$0" /models/player --updates=0
      - *program
    volumes: [*folder]

  serving:
    <<: *pytorch
    image: !reset null
    environment:
      MODEL_SERVER: diplo-gen model-server --host=0.0.0.0 --insecure

  generator:
    command: >-
      diplo-gen serve --out=/data/run --host=0.0.0.0 --insecure --port=8600 --http-port=8601
      --serving=serving:8500 --serving-folder=/models --mode=${DIPLO_GEN_MODE:-self-play}
      --record=compact --gamma=0.95 --update-phases=16 --nb-transitions-per-update=4096
      --quotas-ahead=1 ${DIPLO_GEN_FLAGS:-}

  learner:
    <<: *pytorch
    command: [python, *program, /models/player, --server=generator:8600, --updates=1000000000]
    environment:
      DIPLO_GEN_INSECURE: "1"
    volumes: [*folder]
