# Trains model-3:
#     diplo-gen train --hparams examples/bundled_model/model_3.yaml --out runs/model-3
seed: 7
init: model-2
versions: 320
nb_transitions_per_update: 16384
optimizer: soap
learning_rate: 0.0009
size_exponent: 1
entropy_coeff: 0.006
final_entropy_coeff: 0.005
spread_coeff: 0.0005
opening_exploration: 30
initial_temperature: 0.7
final_temperature: 0.45
gamma: 0.975
lambda_: 0.8
mode: league
learner_seats: 3
league: {model-2: 3, model-1: 1}
start_strategy:
  - {kind: beginning, weight: 7}
  - {kind: random_opening, name: first_move, weight: 1, phases: 1, player: dumbbot}
  - {kind: random_opening, name: short_opening, weight: 1, phases: 3}
  - {kind: random_opening, name: long_opening, weight: 3, phases: 12, player: dumbbot}
workers: 1
quotas_ahead: 1
max_disk_gb: 1
eval_every: 0
keep_every: 20
