# The first of the three stages that train the bundled model. Run from the repository's root:
#     diplo-gen train --hparams examples/bundled_model/stage_1.yaml --out runs/stage-1
seed: 1
init: model-1
versions: 360
optimizer: adam
size_exponent: 0
learning_rate: 0.0015
entropy_coeff: 0.01
initial_temperature: 1
gamma: 0.975
lambda_: 0.8
quotas_ahead: 1
eval_every: 0
keep_every: 60
start_strategy:
  - {kind: beginning, weight: 2}
  - {kind: random_opening, name: short_opening, weight: 2, phases: 3}
  - {kind: random_opening, name: long_opening, weight: 2, phases: 16}
  - {kind: positions, name: duel, files: [examples/bundled_model/duel.yaml]}
