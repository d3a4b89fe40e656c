"""Decides a dataset from Ingest's rows: duplicates, groups, splits, balance and shards."""

from beam_jobs.plan.fixes import Fix
from beam_jobs.plan.history import Previous
from beam_jobs.plan.planner import Plan, plan_dataset
from beam_jobs.plan.records import Records, Shard

__all__ = ["Fix", "Plan", "Previous", "Records", "Shard", "plan_dataset"]
