# What every command shares: one Hydra set-up, with logging left to the package.
defaults:
  - _self_

hydra:
  callbacks:
    folders:
      _target_: latent_ood.cli.folders.FolderCheck
  job:
    chdir: false
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: multirun/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  help:
    template: |
      ${hydra.help.header}
      == Settings (key=value) ==

      $CONFIG
      ${hydra.help.footer}
    footer: ""
