"""Boards that are reached over SSH. Importing `config` alone does not import paramiko, which is slow."""
