"""The rows of the table. To add one, give a title and a function that returns a `Cost`.

Importing this needs no more of diplo_gen than any release has, so that `compare` can run it there.
"""

from functools import partial

from benchmarks import free_model, in_process, loops, network, pipelines
from benchmarks.costs import Group, Row, time_loop

_RANDOM, _COMPACT = "--players=random", "--record=compact"
_ONE_THREAD = "`VectorEnv(1024)`, one thread"
_RUN_MODEL = "`run`, 600 games of `model`, full records"
_IN_TENSORFLOW = "The network of `model` alone, in TensorFlow"


def _protocol_rows(signature: str) -> list[Row]:
    usual = f"`serve`, a free model, `{signature}`, TensorFlow Serving's protocol"
    other = f"`serve`, a free model, `{signature}`, the Open Inference Protocol"
    return [
        Row(usual, partial(free_model.serve, signature)),
        Row(other, partial(free_model.serve, signature, is_kserve=True), peer=usual),
    ]


GROUPS = [
    Group(
        [
            Row(
                "Random playouts inside the core",
                partial(time_loop, loops.random_in_core),
                is_headline=True,
            ),
            Row("Seven `dumbbot` inside the core", partial(time_loop, loops.dumbbots_in_core)),
            Row("The MILA loop on `diplo_gen.Game`", partial(time_loop, loops.ours_from_python)),
            Row("The MILA loop on `diplo_gen.mila.Game`", partial(time_loop, loops.mila_on_ours)),
        ],
        nb_rounds=3,
    ),
    Group(
        [
            Row(_ONE_THREAD, partial(in_process.vector_env, 1), is_headline=True),
            Row(
                "`VectorEnv(1024)`, two threads",
                partial(in_process.vector_env, 2),
                peer=_ONE_THREAD,
                by_the_clock=True,
            ),
            Row("The PettingZoo environment", in_process.pettingzoo),
        ],
        nb_rounds=4,
    ),
    Group(
        [
            Row(
                "`run`, 1,000 games of `random`, full records",
                partial(pipelines.run, 1000, _RANDOM),
                is_headline=True,
            ),
            Row(
                "`run`, 3,000 games of `random`, compact records",
                partial(pipelines.run, 3000, _RANDOM, _COMPACT),
                is_headline=True,
            ),
            Row("`make_batch`, full records", partial(in_process.decode, "full")),
            Row("`make_batch`, compact records", partial(in_process.decode, "compact")),
        ]
    ),
    Group(
        [
            Row(
                _RUN_MODEL,
                partial(pipelines.run, 600),
                is_headline=True,
            ),
            Row(
                "`reanalyse` of those games by `model`",
                partial(pipelines.reanalyse, 600),
                _RUN_MODEL,
            ),
            Row(
                "`run`, 14 games of one `search` among six `model`",
                partial(pipelines.run, 14, "--players=search,model", _COMPACT),
            ),
        ]
    ),
    Group([Row("`train`, from `model`", pipelines.train)], nb_rounds=1),
    # These two come last, since they load TensorFlow into this process.
    Group(
        [
            Row(_IN_TENSORFLOW, network.in_tensorflow),
            Row("The network of `model` alone, in the kernel", network.in_kernel, _IN_TENSORFLOW),
        ]
    ),
    Group([*_protocol_rows("serving_default"), *_protocol_rows("sample_orders")]),
]


def select(text: str) -> list[Group]:
    """Only the rows whose titles have the text, and their peers."""
    groups = []
    for group in GROUPS:
        titles: set[str] = set()
        for row in reversed(group.rows):
            if text.lower() in row.title.lower() or row.title in titles:
                titles |= {row.title, row.peer}
        if titles:
            groups.append(group._replace(rows=[row for row in group.rows if row.title in titles]))
    return groups
