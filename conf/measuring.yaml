# What evaluate shares with train, which measures its model when it is given a detector.
split: null  # test, or validation to choose settings on; null: test, but validation for a sweeper that searches
validation_share: 0.2  # of the train rows, for a source with no validation split
ood_train: null
ood_test: null  # null: the sets that suit in_dist
ood_validation: null  # OOD sets for split=validation; null: other rows of ood_test's sets
ood_flags: []  # 0/1 columns of in_dist that mark its OOD rows
normal_class: null  # one class, by name or number, against all the others
shots: null  # rows of each class to learn from
contamination: 0.0  # the share of the reference that is OOD rows
traffic: null  # live texts to learn from: with labels, without, or some of each
read: start  # the first tokens of a text, as in the paper; whole: texts are read and scored as a guard does
pooling: cls
meaning_model: null  # for fusion on translations: a multilingual sentence encoder, such as labse
false_rejection_rate: auto  # of the threshold for open_accuracy; auto: 0.05 + 0.15 × the share of classes held out
layer_scan: true  # AUROC by layer and pooling, for the report
objective: auroc  # the metric of a sweep's main table, which a job also returns to a sweeper
baseline: null  # the method that paired tests compare with; null: the best
