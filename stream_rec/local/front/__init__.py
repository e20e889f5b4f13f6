"""The process that makes librdkafka's mock cluster safe to produce to.

Left alone, the mock has a random port, forgets everything when it ends, and drops what exceeds 5 MiB a
partition. So clients talk to a front, which passes most requests on unread. It steps in for these:

- A produced batch is written to a spool on disk before it is acknowledged or given to the mock.
  While a partition is full of records that Redis lacks, its producers wait.
- At the next start the spool is played into a new mock, at the same offsets and under the same cluster
  and topic ids. So the marks in Redis still hold, and ingest applies each record exactly once.
- A transaction's batches wait on disk until it commits.
- A fetch that has nothing to read waits here and is woken by the next batch, which the mock cannot do.
- A few answers in which the mock departs from Kafka are put right.
"""
