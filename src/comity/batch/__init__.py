"""Scoring files of any size: as a stream, as resumable shards, or on a cluster."""
