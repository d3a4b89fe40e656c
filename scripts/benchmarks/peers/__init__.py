"""Times building and reading beside other tools. Run it with scripts/benchmark.sh.

The programs are in `contenders/`, each with its set-up, and their pinned versions in
`requirements/`. Their environments take about 11 GB, so only those that a run needs are made.

Building. Separate code checks that each input is in each output exactly once, and a builder that
loses records does not count as the best. The work is not identical:

- Only shardwright seeks duplicates, makes splits, writes an index and a report, and waits for the
  disk.
- The peers decode large JPEGs in full. Ours decodes them at a reduced scale, and the run reports
  what that costs in PSNR.
- The peers resize with one call of OpenCV's INTER_AREA. Ours and the baseline get the same result
  by doubling and halving, which a TFDS builder or a Beam pipeline could copy.
- Generated pictures are smoother than many real ones, so run it on a FOLDER of your own too.

Reading. Each reader lives through its row and runs one epoch in each turn, timed from making the
iterator to its end. The best epoch counts, since the first also pays for tracing and workers. Each
batch's shape and type are checked, and each epoch's count of each class. CPU time is that of all a
reader's processes in its best epoch, and memory is their peak PSS without mapped files.

- The peers resize bilinearly with no antialiasing, and deliver uint8. Those that read the raw files
  decode each photo at its full size.
- DALI decodes only the crop, and checks no checksum.
- The quickest tf.data pipelines by hand give up a fixed order for speed.
- The S3 server shares the readers' cores, and speaks plain HTTP with no limit on bandwidth. No peer
  is measured over a network, which WebDataset and LitData are designed for.
"""
