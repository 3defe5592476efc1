#!/usr/bin/env python3
"""python-chess's engine client plays whole games against `chessprint uci`. The one argument is the binary."""

import subprocess
import sys
import tempfile

import chess
import chess.engine


def play(engine, number):
    board, clocks = chess.Board(), chess.engine.Limit(white_clock=60, black_clock=60, white_inc=1, black_inc=1)
    while not board.is_game_over():
        # The client refuses an illegal move, and sends ucinewgame when `game` changes.
        board.push(engine.play(board, clocks, game=number).move)
    return board.move_stack


def main(binary, folder):
    def run(words):
        subprocess.run([binary, *words.split()], cwd=folder, check=True, capture_output=True)

    run("run --out . --steps 5 --set evaluate.conditions=")
    run("train moves --data data --style run --out moves --steps 30 --set batch.examples=32")
    command = [binary, "uci", "--model", "moves", "--seed", "1"]
    with chess.engine.SimpleEngine.popen_uci(command, cwd=folder) as engine:
        first = play(engine, 0)
        assert play(engine, 1) == first
        engine.configure({"Sample": True})
        games = [play(engine, number) for number in range(2, 12)]
        assert first not in games and any(move.promotion for game in games for move in game)

        board = chess.Board("7k/8/8/8/8/1q6/2p5/K7 b - - 0 60")
        knight = chess.Move.from_uci("c2c1n")
        assert engine.play(board, chess.engine.Limit(time=1), root_moves=[knight]).move == knight
        with engine.analysis(board) as analysis:
            assert analysis.get()["pv"][0] in board.legal_moves
            engine_move = analysis.stop() or analysis.wait().move
        assert engine_move in board.legal_moves


with tempfile.TemporaryDirectory() as temporary:
    main(sys.argv[1], temporary)
