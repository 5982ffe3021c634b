"""Runs a SavedModel as TensorFlow Serving does: in a session, by its signatures' tensor names."""

import contextlib
import hashlib
import math
import time
import weakref
from collections import deque
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from diplo_gen.models.embedded_server.libtensorflow import GraphSession
from diplo_gen.models.embedded_server.runtime import Arrays, RuntimeSettings
from diplo_gen.models.model_folders import literal_path
from diplo_gen.protos.session_pb2 import ConfigProto, MetaGraphDef, RunOptions

_INIT_SIGNATURE = "__saved_model_init_op"


class SavedModelRuntime:
    def __init__(self, session: GraphSession) -> None:
        self._session = session
        self.device = "a GPU" if "GPU" in session.device_types() else "the CPU"
        self.signatures = MetaGraphDef.FromString(session.meta_graph).signature_def

    def run(
        self, signature_name: str, inputs: Arrays, outputs: Sequence[str], deadline: float
    ) -> Arrays:
        signature = self.signatures[signature_name]
        options = RunOptions()
        if deadline < math.inf:
            options.timeout_in_ms = max(1, round(1000 * (deadline - time.monotonic())))
        results = self._session.run(
            {signature.inputs[name].name: array for name, array in inputs.items()},
            [signature.outputs[name].name for name in outputs],
            options=options.SerializeToString(),
        )
        return dict(zip(outputs, results, strict=True))


class SavedModelLoader:
    """Loads the versions of one model.

    A learner's versions differ only in their variables. So the session of the last version to go
    is kept, and a new version with the same graph is restored into it, already optimised.
    """

    def __init__(self, settings: RuntimeSettings) -> None:
        self._settings = settings
        self._spare: deque[tuple[bytes, GraphSession]] = deque(maxlen=1)

    def load(self, folder: Path) -> SavedModelRuntime:
        """From one thread at a time."""
        digest = _digest_of_graph(folder)
        spare_digest, session = self._spare.pop() if self._spare else (None, None)
        if session and digest == spare_digest:
            _restore(session, folder)
        else:
            session = None  # Its memory is free before the new one needs any.
            session = self._new_session(folder)
        runtime = SavedModelRuntime(session)
        if digest and _state_is_all_in_variables(session):
            # Not before the last request has let go of the old version.
            weakref.finalize(runtime, self._spare.append, (digest, session))
        return runtime

    def _new_session(self, folder: Path) -> GraphSession:
        settings = self._settings
        config = ConfigProto(
            intra_op_parallelism_threads=settings.nb_intra_op_threads,
            inter_op_parallelism_threads=settings.nb_inter_op_threads,
        )
        config.gpu_options.per_process_gpu_memory_fraction = settings.gpu_memory_fraction
        config.gpu_options.allow_growth = not settings.gpu_memory_fraction
        with contextlib.ExitStack() as held:
            path = held.enter_context(literal_path(folder))
            session = GraphSession(path, settings.tags, config.SerializeToString())
            weakref.finalize(session, held.pop_all().close)  # It may read its assets at any time.
        return session


def _digest_of_graph(folder: Path) -> bytes | None:
    """None if there are no variables to restore."""
    graph = folder / "saved_model.pb"
    if graph.is_file() and (folder / "variables/variables.index").is_file():
        return hashlib.sha256(graph.read_bytes()).digest()
    return None


def _state_is_all_in_variables(session: GraphSession) -> bool:
    """Not so of a model that fills tables or reads assets as it loads."""
    graph = MetaGraphDef.FromString(session.meta_graph)
    # Without that signature it is TensorFlow 1's, and says elsewhere what it does.
    if graph.asset_file_def or _INIT_SIGNATURE not in graph.signature_def:
        return False
    initialisers = graph.signature_def[_INIT_SIGNATURE].outputs.values()
    return graph.HasField("saver_def") and all(session.does_nothing(op.name) for op in initialisers)


def _restore(session: GraphSession, folder: Path) -> None:
    saver = MetaGraphDef.FromString(session.meta_graph).saver_def
    with literal_path(folder) as path:
        prefix = np.array(bytes(path / "variables/variables"), object)
        session.run({saver.filename_tensor_name: prefix}, [], [saver.restore_op_name])
