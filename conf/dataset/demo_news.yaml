# Model-written.
bundled: news
text_column: text
ood_test: [demo_film_reviews]
