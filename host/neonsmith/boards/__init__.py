"""The machines that programs run on."""

from neonsmith.boards.board import Board

__all__ = ["Board"]
