# One process for each device, started by srun or torchrun. All nodes must share cache_dir.
accelerator: auto
devices: auto
num_nodes: 1
strategy: ddp
