"""What a trial needs before it starts: software, builds, job scripts and its launch."""
