"""Builds on another runner than the local one: Flink, Dataflow, or any job server."""
