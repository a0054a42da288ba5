# Model-written.
bundled: captions
text_column: text
ood_test: [demo_film_reviews]
