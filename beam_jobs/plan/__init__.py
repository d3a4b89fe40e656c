"""Decides a dataset from Ingest's rows: duplicates, groups, splits, balance and shards.

It holds all rows on one worker, which limits a build to about 50 million examples. Each decision
needs only rows that share a key, or a small summary, so it could be partitioned and stay exact:

    duplicates, conflicts, leaks    by the content hash's first bits
    near-duplicates                 by each band of the perceptual hash; gather the pairs
    splits                          by group; gather each group's class counts
    balance and sharding            by class and range of the seeded order; gather their counts
    order within a shard            by shard
    statistics                      by anything; gather sums and histograms

The other steps work from files of tasks, and would not change.
"""

from beam_jobs.plan.fixes import Fix
from beam_jobs.plan.history import Previous
from beam_jobs.plan.planner import Plan, plan_dataset
from beam_jobs.plan.records import Records, Shard

__all__ = ["Fix", "Plan", "Previous", "Records", "Shard", "plan_dataset"]
