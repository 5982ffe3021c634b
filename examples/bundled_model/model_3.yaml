# Trains model-3:
#     diplo-gen train --hparams examples/bundled_model/model_3.yaml --out runs/model-3
seed: 7
init: model-2
outlook_blocks: 2
versions: 1200
nb_transitions_per_update: 16384
optimizer: natural
learning_rate: 0.0018
minibatch_size: 2048
value_coeff: 0.3
size_exponent: 1
entropy_coeff: 0.008
final_entropy_coeff: 0.003
spread_coeff: 0.0008
opening_exploration: 20
initial_temperature: 0.7
final_temperature: 0.5
gamma: 0.975
lambda_: 0.8
mode: league
learner_seats: 5
league: {model-2: 4, model-1: 2, easy: 1}
start_strategy:
  - {kind: beginning, weight: 6}
  - {kind: random_opening, name: first_move, weight: 1, phases: 1, player: dumbbot}
  - {kind: random_opening, name: short_opening, weight: 1, phases: 3}
  - {kind: random_opening, name: long_opening, weight: 4, phases: 12, player: dumbbot}
workers: 1
quotas_ahead: 1
max_disk_gb: 1
eval_every: 0
keep_every: 20
