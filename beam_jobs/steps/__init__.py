"""The steps of a build as plain functions. `beam_jobs.beam` connects them to Beam."""
