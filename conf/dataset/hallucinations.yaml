homepage: https://github.com/deep-spin/hallucinations-in-nmt (annotated_corpus.csv)
text_column: src
translation_column: mt
ood_test: []
