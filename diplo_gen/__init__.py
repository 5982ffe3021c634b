"""Game trajectories for reinforcement learning on no-press Diplomacy.

These names, and those of `diplo_gen.env`, `diplo_gen.mila` and `diplo_gen.pytorch`, are the public
interface.
"""

from diplo_gen.base.errors import GameError, InputError, RunError, VersionError
from diplo_gen.client.game_stream import GameStream, StreamItem
from diplo_gen.client.replay_client import ReplayClient
from diplo_gen.config.hparams import HParams, as_hparams
from diplo_gen.data.batches.batch import Batch
from diplo_gen.data.batches.dataset import GameDataset
from diplo_gen.data.batches.make_batch import make_batch
from diplo_gen.data.game_files.reading import read_games
from diplo_gen.data.targets.advantages import get_advantage_fn
from diplo_gen.data.targets.rewards import DoneReason, get_reward_fn
from diplo_gen.engine.features import (
    adjacency,
    board_state,
    location_names,
    model_inputs,
    order_table,
    order_vocabulary,
    prev_orders_state,
    sampling_inputs,
)
from diplo_gen.engine.game import Game, adjudicate
from diplo_gen.generator.start_game_generator import NEW_VERSION, start_game_generator
from diplo_gen.models.embedded_server.model_folders import publish_version
from diplo_gen.models.inference.interfaces import (
    Adapter,
    Decision,
    Evaluation,
    Query,
    ReplyDecoder,
    RequestBuilder,
    Signature,
    TensorSpec,
)
from diplo_gen.play.episode.choose_orders import choose_orders
from diplo_gen.play.episode.generate_trajectory import generate_trajectory
from diplo_gen.play.episode.setup import Environment
from diplo_gen.play.players.players import Player, make_player
from diplo_gen.play.players.turns import Turn
from diplo_gen.protos.codecs import bytes_to_proto, proto_to_bytes, proto_to_zlib, zlib_to_proto
from diplo_gen.protos.game_pb2 import PhaseHistory, SavedGame, State
from diplo_gen.protos.tensors import make_ndarray, make_tensor_proto
from diplo_gen.watch.analysis.report import Report, make_report
from diplo_gen.watch.drawing.board import draw_board

__all__ = [
    "NEW_VERSION",
    "Adapter",
    "Batch",
    "Decision",
    "DoneReason",
    "Environment",
    "Evaluation",
    "Game",
    "GameDataset",
    "GameError",
    "GameStream",
    "HParams",
    "InputError",
    "PhaseHistory",
    "Player",
    "Query",
    "ReplayClient",
    "ReplyDecoder",
    "Report",
    "RequestBuilder",
    "RunError",
    "SavedGame",
    "Signature",
    "State",
    "StreamItem",
    "TensorSpec",
    "Turn",
    "VersionError",
    "adjacency",
    "adjudicate",
    "as_hparams",
    "board_state",
    "bytes_to_proto",
    "choose_orders",
    "draw_board",
    "generate_trajectory",
    "get_advantage_fn",
    "get_reward_fn",
    "location_names",
    "make_batch",
    "make_ndarray",
    "make_player",
    "make_report",
    "make_tensor_proto",
    "model_inputs",
    "order_table",
    "order_vocabulary",
    "prev_orders_state",
    "proto_to_bytes",
    "proto_to_zlib",
    "publish_version",
    "read_games",
    "sampling_inputs",
    "start_game_generator",
    "zlib_to_proto",
]
