# Several devices of one machine. The job starts the workers, so this also works inside a sweep.
accelerator: auto
devices: auto
strategy: ddp_spawn
