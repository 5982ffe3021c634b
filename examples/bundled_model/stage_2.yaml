# The second of the three stages that train the bundled model. Run from the repository's root:
#     diplo-gen train --hparams examples/bundled_model/stage_2.yaml --init runs/stage-1/models --out runs/stage-2
seed: 3
versions: 440
optimizer: soap
size_exponent: 1
learning_rate: 0.002
entropy_coeff: 0.02
final_entropy_coeff: 0.005
initial_temperature: 1
gamma: 0.975
lambda_: 0.8
batch_size: 128
workers: 1
quotas_ahead: 1
eval_every: 0
keep_every: 40
start_strategy:
  - {kind: beginning, weight: 2}
  - {kind: random_opening, name: short_opening, weight: 2, phases: 3}
  - {kind: random_opening, name: long_opening, weight: 2, phases: 16}
  - {kind: positions, name: duel, files: [examples/bundled_model/duel.yaml]}
