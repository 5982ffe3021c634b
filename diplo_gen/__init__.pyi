from .base.errors import GameError, InputError, RunError, VersionError
from .client.channel import BusyError, LostPlaceError, StaleGameError
from .client.game_stream import GameStream, StreamItem
from .client.replay_client import ReplayClient, Stretch
from .config.hparams import HParams, as_hparams
from .data.batches.batch import Batch, Sequences
from .data.batches.dataset import GameDataset
from .data.batches.make_batch import make_batch
from .data.batches.vtrace import VTraceTargets
from .data.game_files.reading import read_games
from .data.targets.advantages import AdvantageFunction, Estimator, Targets, get_advantage_fn
from .data.targets.rewards import DoneReason, RewardFunction, get_reward_fn
from .engine._core import ProcessedPhase
from .engine.features import (
    adjacency,
    board_state,
    location_names,
    model_inputs,
    order_table,
    order_vocabulary,
    prev_orders_state,
    sampling_inputs,
)
from .engine.game import Adjudication, Game, Power, adjudicate
from .generator.start_game_generator import NEW_VERSION, start_game_generator
from .models.inference.interfaces import (
    Adapter,
    Decision,
    Evaluation,
    Query,
    ReplyDecoder,
    RequestBuilder,
    Signature,
    TensorSpec,
)
from .models.model_folders import publish_version
from .play.analysing.analyse import Analysis, analyse
from .play.episode.choose_orders import choose_orders
from .play.episode.generate_trajectory import generate_trajectory
from .play.episode.setup import Environment
from .play.players.players import BotPlayer, ModelPlayer, Player, make_player
from .play.players.turns import PastPhase, Turn
from .protos.codecs import bytes_to_proto, proto_to_bytes, proto_to_zlib, zlib_to_proto
from .protos.game_pb2 import PhaseHistory, SavedGame, State
from .protos.serving_pb2 import TensorProto
from .protos.tensors import make_ndarray, make_tensor_proto
from .vector.vector_env import VectorEnv
from .watch.analysis.curves import Curve
from .watch.analysis.report import Report, make_report
from .watch.drawing.board import Svg, draw_board

__version__: str

__all__ = [
    "NEW_VERSION",
    "Adapter",
    "Adjudication",
    "AdvantageFunction",
    "Analysis",
    "Batch",
    "BotPlayer",
    "BusyError",
    "Curve",
    "Decision",
    "DoneReason",
    "Environment",
    "Estimator",
    "Evaluation",
    "Game",
    "GameDataset",
    "GameError",
    "GameStream",
    "HParams",
    "InputError",
    "LostPlaceError",
    "ModelPlayer",
    "PastPhase",
    "PhaseHistory",
    "Player",
    "Power",
    "ProcessedPhase",
    "Query",
    "ReplayClient",
    "ReplyDecoder",
    "Report",
    "RequestBuilder",
    "RewardFunction",
    "RunError",
    "SavedGame",
    "Sequences",
    "Signature",
    "StaleGameError",
    "State",
    "StreamItem",
    "Stretch",
    "Svg",
    "Targets",
    "TensorProto",
    "TensorSpec",
    "Turn",
    "VTraceTargets",
    "VectorEnv",
    "VersionError",
    "adjacency",
    "adjudicate",
    "analyse",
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
