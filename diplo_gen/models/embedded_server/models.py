"""All the models of a server, and which version a request means."""

import threading
import time
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from grpc import StatusCode

from diplo_gen.models.embedded_server.config import checked_models
from diplo_gen.models.embedded_server.runtime import Runtime
from diplo_gen.models.embedded_server.status import (
    StatusError,
    failed_precondition,
    invalid,
    not_found,
)
from diplo_gen.models.embedded_server.versions import ServedModel
from diplo_gen.protos import serving_pb2 as pb
from diplo_gen.protos.serving_config_pb2 import ModelConfig, ModelServerConfig

_AWAIT_SECONDS = 0.1


class Servable(NamedTuple):
    version: int
    runtime: Runtime
    digest: str


class Models:
    """Requests never wait for a load: they read mappings that are replaced whole."""

    def __init__(
        self, make_model: Callable[[ModelConfig], ServedModel], allows_early_labels: bool
    ) -> None:
        self._make_model = make_model
        self._allows_early_labels = allows_early_labels
        self._served: Mapping[str, ServedModel] = {}
        self._retired: Mapping[str, ServedModel] = {}
        self._changing = threading.Lock()
        self.takes_new_models = True

    def configure(self, config: ModelServerConfig) -> list[str]:
        """Replaces the list of models, and returns the new names. A refusal changes nothing."""
        configs = checked_models(config)
        with self._changing:
            for model_config in configs.values():
                self._check_labels(model_config)
            before = self._served
            added = [name for name in configs if name not in before]
            if added and not self.takes_new_models:
                raise failed_precondition(
                    f"{added[0]} would never be found: set --file_system_poll_wait_seconds above 0"
                )
            self._served = {
                name: before.get(name) or self._make_model(it) for name, it in configs.items()
            }
            for name in before.keys() - configs.keys():
                before[name].retire()
                self._retired = {**self._retired, name: before[name]}
            for name, model in self._served.items():
                model.config = configs[name]
        self.poll()
        return added

    def await_models(self, names: Iterable[str], is_patient: Callable[[], bool]) -> None:
        """Until each has a version available. Raises StatusError if a version fails to load."""
        for model in filter(None, map(self._served.get, names)):
            while not model.available:
                if model.failure:
                    raise StatusError(StatusCode.UNKNOWN, str(model.failure))
                if not is_patient():
                    raise StatusError(StatusCode.CANCELLED, f"{model.config.name} has no version")
                time.sleep(_AWAIT_SECONDS)
                self.poll()

    def poll(self, looks: bool = True) -> None:
        """Without `looks`, it only retries the loads that failed."""
        with self._changing:
            models = list(self._served.values())
            found = [model.find() if looks else None for model in models]
            # In TensorFlow Serving, one base path that cannot be read stops the polling of all.
            is_stopped = None in found
            for model, versions in zip(models, found, strict=True):
                if versions is not None and not is_stopped:
                    model.aspire(versions)
                model.settle()

    def resolve(self, spec: pb.ModelSpec) -> Servable:
        if not spec.name:
            raise invalid("Missing model name in ModelSpec")
        model = self._served.get(spec.name)
        available = model.available if model else {}
        if spec.HasField("version_label"):
            number = model.config.version_labels.get(spec.version_label) if model else None
            if number is None:
                raise invalid(f"Unrecognized servable version label: {spec.version_label}")
        elif spec.HasField("version"):
            number = spec.version.value
        elif available:
            number = max(available)
        else:
            raise not_found(f"Servable not found for request: Latest({spec.name})")
        version = available.get(number)
        if not (version and version.runtime):
            raise not_found(f"Servable not found for request: Specific({spec.name}, {number})")
        return Servable(number, version.runtime, version.digest)

    def statuses(self, name: str, only: int | None) -> list[pb.ModelVersionStatus]:
        model = self._served.get(name) or self._retired.get(name)
        return model.statuses(only) if model else []

    def _check_labels(self, config: ModelConfig) -> None:
        model = self._served.get(config.name)
        for label, number in config.version_labels.items():
            is_moved = model and model.config.version_labels.get(label, number) != number
            is_available = model and number in model.available
            if not is_available and (is_moved or not self._allows_early_labels):
                raise failed_precondition(
                    f"the label {label!r} names version {number} of {config.name}, which is not "
                    "available; --allow_version_labels_for_unavailable_models lets a new label"
                    " do so"
                )
