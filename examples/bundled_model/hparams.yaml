# The settings that train the bundled model. Run from the repository's root:
#     diplo-gen train --hparams examples/bundled_model/hparams.yaml --out runs/bundled
seed: 1
init: model-1
versions: 200
learning_rate: 0.002
quotas_ahead: 1
eval_every: 0
keep_every: 50
start_strategy:
  - {kind: beginning, weight: 2}
  - {kind: random_opening, weight: 2}
  - {kind: positions, name: duel, files: [examples/bundled_model/duel.yaml]}
