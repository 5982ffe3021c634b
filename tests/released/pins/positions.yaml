start_strategy:
  - {kind: positions, files: [duel.yaml], power: France}
