apiVersion: v2
name: chessprint
description: One chessprint run, from Lichess's dumps to an evaluated model
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.31.0-0"
