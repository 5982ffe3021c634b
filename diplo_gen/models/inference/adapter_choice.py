"""The adapter that the hparams name."""

from collections.abc import Callable

from diplo_gen.base.errors import InputError, unknown_name
from diplo_gen.base.plugins import find_plugin
from diplo_gen.config.hparams import HParams
from diplo_gen.models.inference.dipnet_adapter import DIPNET_ADAPTER
from diplo_gen.models.inference.interfaces import Adapter, ReplyDecoder, RequestBuilder
from diplo_gen.models.inference.native_adapter import NativeReplyDecoder, NativeRequestBuilder

_BY_NAME = {"auto": None, "native": None, "dipnet": DIPNET_ADAPTER}


def choose_adapter(
    hparams: HParams,
    builder: Callable[[HParams], RequestBuilder] | None = None,
    decoder: Callable[[HParams], ReplyDecoder] | None = None,
) -> Adapter | None:
    """A constructor that is given wins over the hparam's. Our own signatures need no adapter."""
    named = _adapter_named(hparams.adapter)
    if not (builder or decoder):
        return named
    named = named or Adapter(NativeRequestBuilder, NativeReplyDecoder)
    return Adapter(builder or named.builder, decoder or named.decoder)


def _adapter_named(name: str) -> Adapter | None:
    if ":" not in name:
        if name not in _BY_NAME:
            raise unknown_name("adapter", name, _BY_NAME)
        return _BY_NAME[name]
    found = find_plugin(name, "adapter")
    if not all(callable(getattr(found, part, None)) for part in Adapter._fields):
        raise InputError(f"{name!r} is no adapter: it should be an Adapter(builder, decoder)")
    return Adapter(found.builder, found.decoder)
