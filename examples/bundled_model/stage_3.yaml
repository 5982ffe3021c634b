# The last of the three stages that train the bundled model. Run from the repository's root:
#     diplo-gen train --hparams examples/bundled_model/stage_3.yaml --init runs/stage-2/models --out runs/stage-3
seed: 5
versions: 430
optimizer: soap
size_exponent: 1
learning_rate: 0.0015
entropy_coeff: 0.012
initial_temperature: 0.75
final_temperature: 0.4
gamma: 0.975
lambda_: 0.8
batch_size: 128
workers: 1
quotas_ahead: 1
eval_every: 0
keep_every: 75
start_strategy:
  - {kind: beginning, weight: 3}
  - {kind: random_opening, name: short_opening, weight: 4, phases: 3}
  - {kind: random_opening, name: long_opening, weight: 4, phases: 16}
  - kind: positions
    name: small_games
    weight: 4
    files: [examples/bundled_model/duel.yaml, examples/bundled_model/small_games.yaml]
