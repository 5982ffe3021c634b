#!/usr/bin/env bash
# Runs scripts/test-containers where there is no Docker engine and no image registry.
#
# The base images are stand-ins made with debootstrap, and the embedded model server stands in for
# TensorFlow Serving. So this shows the images, volumes, permissions, network, health checks and
# restarts, and nothing about the official images. It pulls nothing, keeps its storage in a scratch
# folder, and runs the containers in network and mount namespaces of its own.
#
# It needs root, docker-compose, and Debian's podman buildah crun debootstrap netavark aardvark-dns
# catatonit iptables iproute2. To keep the images for another run, name a folder in SCRATCH.
set -euo pipefail
cd "$(dirname "$0")/../.."
if [ -z "${SCRATCH:-}" ]; then
    SCRATCH="$(mktemp -d)"
    trap 'rm -rf "$SCRATCH"' EXIT
fi
export SCRATCH CONTAINERS_CONF="$SCRATCH/containers.conf" BUILDAH_ISOLATION=chroot
export CONTAINERS_STORAGE_CONF="$SCRATCH/storage.conf"

configure() {
    mkdir -p "$SCRATCH"
    cat > "$CONTAINERS_CONF" << END
[containers]
cgroups = "disabled"
default_ulimits = []
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
runtime = "crun"
pull_policy = "never"
tmp_dir = "$SCRATCH/tmp"
[network]
network_backend = "netavark"
network_config_dir = "$SCRATCH/networks"
END
    cat > "$CONTAINERS_STORAGE_CONF" << END
[storage]
driver = "overlay"
graphroot = "$SCRATCH/storage"
runroot = "$SCRATCH/run"
END
}

build() { buildah bud --quiet --layers --pull-never --network host "$@" > /dev/null; }

# Builds the Dockerfile on its standard input, under this name.
derive() { build --tag "$1" --file - "$SCRATCH/empty"; }

make_base_images() {
    local root="$SCRATCH/root" slim=docker.io/library/python:3.11-slim-bookworm
    podman image exists "$slim" && return
    debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates bookworm "$root" > /dev/null
    ln -s python3 "$root/usr/bin/python"
    # The builds then trust whatever this machine trusts, such as a package cache.
    cp /etc/ssl/certs/ca-certificates.crt "$root/etc/host-certificates.crt"
    printf '[global]\ncert = /etc/host-certificates.crt\n' > "$root/etc/pip.conf"
    tar -C "$root" -c . | podman import --quiet - "$slim" > /dev/null
    rm -rf "$root"
    derive docker.io/library/python:3.11-bookworm << END
FROM $slim
RUN apt-get update -qq && apt-get install -qq --no-install-recommends g++ python3-dev python3-pip
END
}

make_images() {
    local prefix="docker.io/library/$COMPOSE_PROJECT_NAME" official
    build --file docker/Dockerfile --target generator --tag "$prefix-generator" --tag "$prefix-init" .
    if [[ ${COMPOSE_FILE:-} == *pytorch* ]]; then
        build --file docker/Dockerfile --target pytorch "--tag=$prefix-"{init,serving,learner} .
        return
    fi
    build --file docker/Dockerfile --target learner --tag "$prefix-learner" .
    official="$(sed -n 's/^ *image: //p' docker/compose.yaml)"
    derive "docker.io/$official" << END
FROM $prefix-learner
USER root
RUN printf '#!/bin/sh\\nexec diplo-gen model-server --host 0.0.0.0 --insecure "\$@"\\n' \\
    > /usr/bin/tensorflow_model_server && chmod 755 /usr/bin/tensorflow_model_server
END
}

# Without systemd, nothing else runs the health checks.
keep_checking_health() {
    while sleep 3; do
        podman ps --quiet | xargs --no-run-if-empty -n 1 podman healthcheck run > /dev/null 2>&1 || true
    done
}

run_in_own_namespaces() {
    ip link set lo up
    [ ! -d /sys/fs/cgroup/unified ] || mount --bind /sys/fs/cgroup/unified /sys/fs/cgroup
    export DOCKER_HOST="unix://$SCRATCH/podman.sock"
    rm -f "$SCRATCH/podman.sock"
    podman system service --time 0 "$DOCKER_HOST" &
    keep_checking_health &
    trap 'kill $(jobs -p)' EXIT
    until [ -S "$SCRATCH/podman.sock" ]; do sleep 0.2; done
    scripts/test-containers prepared
}

configure
mkdir -p "$SCRATCH/empty"
export -f keep_checking_health run_in_own_namespaces build derive make_base_images make_images
unshare --mount bash -euo pipefail -c 'make_base_images; make_images'
unshare --net --mount bash -euo pipefail -c run_in_own_namespaces
