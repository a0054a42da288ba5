#!/usr/bin/env bash
# The paper's tables and figures, at a size that suits a laptop: benchmarks/reproduce.sh [folder]
# Corpora come from $LATENT_OOD_DATA or the hub. A model already in the folder is reused.
set -euo pipefail
out=${1:-outputs/reproduction}

[ -d "$out/model" ] || latent-ood train in_dist=imdb backbone=bert loss=cross_entropy backbone.max_length=128 \
  backbone.precision=bfloat16 max_train=4000 max_test=500 epochs=1 batch_size=16 output="$out/model"

sweep() {
  latent-ood evaluate -m backbone.name="$out/model" backbone.max_length=128 hydra.sweep.dir="$out/$1" "${@:2}"
}
# Tables 1 and 3, and Figures 1 to 3.
sweep detectors ood_train=sst2 \
  detector=mahalanobis,irw,lilo,l2,wass_to_data,wass_combo,energy,msp,wass_to_uniform,length,tfidf
# Table 4.
sweep lilo detector=lilo ood_train=sst2,flickr30k,wmt16,newsgroups
# Table 2 and Figure 5.
pair=(detector=mahalanobis,irw 'ood_test=[sst2]')
sweep mean "${pair[@]}"
sweep alpha "${pair[@]}" aggregation=exponential 'aggregation.alpha=range(0.001,0.32,0.01)'
sweep table2 "${pair[@]}" aggregation=exponential aggregation.alpha=0.001,0.236,0.239,auto ood_train=sst2
# The formulas as the paper or its code has them, where the defaults differ.
sweep per-class detector=mahalanobis detector.covariance=per_class detector.shrinkage=auto,0
sweep unshrunk detector=mahalanobis detector.shrinkage=0 'ood_test=[sst2]' aggregation=exponential aggregation.alpha=0.001,0.236
sweep unwhitened detector=irw detector.whiten=false
sweep printed detector=lilo ood_train=sst2 aggregation.objective=printed
sweep pooler detector=wass_to_data,wass_combo,wass_to_uniform detector.signal=pooler
# The follow-up that the paper proposes.
sweep follow-up detector=mahalanobis,irw aggregation=lilo ood_train=sst2
