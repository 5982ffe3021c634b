# Three images, built from the repository's root: `generator`, the default, `learner` and `pytorch`.

FROM python:3.11-bookworm AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY . .
RUN python -m pip wheel --no-deps --wheel-dir /wheels . \
    && python -m venv /opt/venv \
    && /opt/venv/bin/pip install /wheels/diplo_gen-*.whl

FROM build AS build-learner
# The release of the model server in compose.yaml, which may not load a later one's graphs.
ARG TENSORFLOW_RELEASE=2.20
ARG TENSORFLOW_PACKAGE=tensorflow
RUN /opt/venv/bin/pip install \
    "${TENSORFLOW_PACKAGE}==${TENSORFLOW_RELEASE}.*" \
    "tensorflow-serving-api==${TENSORFLOW_RELEASE}.*"

FROM build AS build-pytorch
ARG TORCH_PACKAGE=torch>=2.9
RUN /opt/venv/bin/pip install "${TORCH_PACKAGE}" "onnxruntime>=1.18"

FROM python:3.11-slim-bookworm AS runtime
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --no-create-home diplo \
    && install -d -o diplo -g diplo /data /models /secrets
ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1 HOME=/tmp
WORKDIR /data
USER 10001:10001

FROM runtime AS learner
COPY --from=build-learner /opt/venv /opt/venv
CMD ["diplo-gen", "train", "--help"]

FROM runtime AS pytorch
COPY --from=build-pytorch /opt/venv /opt/venv
CMD ["diplo-gen", "model-server", "--help"]

FROM runtime AS generator
COPY --from=build /opt/venv /opt/venv
EXPOSE 8600 8601
CMD ["diplo-gen", "serve", "--help"]
