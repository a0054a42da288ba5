# Any argument of the Lightning Trainer can be added here, or with +trainer.name=value.
accelerator: auto
devices: 1
