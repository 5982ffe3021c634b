# docker compose -f compose.yaml -f compose.gpu.yaml up --build
# The model server and the learner share one NVIDIA GPU.

x-gpu: &gpu
  environment:
    # Otherwise the first to start takes all of its memory.
    TF_FORCE_GPU_ALLOW_GROWTH: "true"
    CUDA_CACHE_PATH: /tmp/cuda
  deploy:
    resources:
      reservations:
        devices:
          - driver: nvidia
            count: 1
            capabilities: [gpu]

services:
  serving:
    <<: *gpu
    image: tensorflow/serving:2.20.0-gpu

  learner:
    <<: *gpu
    build:
      args:
        TENSORFLOW_PACKAGE: tensorflow[and-cuda]
