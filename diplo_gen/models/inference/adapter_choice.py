"""The adapter that the hparams name."""

from diplo_gen.base.errors import InputError, unknown_name
from diplo_gen.base.plugins import find_plugin
from diplo_gen.config.hparams import HParams
from diplo_gen.models.inference.dipnet_adapter import DIPNET_ADAPTER
from diplo_gen.models.inference.interfaces import Adapter
from diplo_gen.models.inference.native_adapter import NATIVE_ADAPTER

_BY_NAME = {"auto": NATIVE_ADAPTER, "native": NATIVE_ADAPTER, "dipnet": DIPNET_ADAPTER}


def choose_adapter(given: Adapter, hparams: HParams) -> Adapter | None:
    """A constructor that a caller has given in place of the native one wins over the hparam's.

    None says that each model is asked through whichever of our signatures it has.
    """
    if hparams.adapter == "auto" and given == NATIVE_ADAPTER:
        return None
    named = _adapter_named(hparams.adapter)
    return Adapter(
        named.builder if given.builder is NATIVE_ADAPTER.builder else given.builder,
        named.decoder if given.decoder is NATIVE_ADAPTER.decoder else given.decoder,
    )


def _adapter_named(name: str) -> Adapter:
    if ":" not in name:
        if name not in _BY_NAME:
            raise unknown_name("adapter", name, _BY_NAME)
        return _BY_NAME[name]
    found = find_plugin(name, "adapter")
    if not all(callable(getattr(found, part, None)) for part in Adapter._fields):
        raise InputError(f"{name!r} is no adapter: it should be an Adapter(builder, decoder)")
    return Adapter(found.builder, found.decoder)
