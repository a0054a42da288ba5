hub: stanfordnlp/sst2
text_column: sentence
label_column: label
label_names: [negative, positive]
# The test split has no labels, and shorter train rows are fragments of sentences.
splits: {test: validation, validation: null, ood_test: test}
min_train_words: 10
ood_test: [imdb, flickr30k, wmt16, newsgroups, trec]
