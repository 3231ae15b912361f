"""Timing models and backends on this machine, for `cac-edge bench`."""
