# Model-written.
bundled: forum_posts
text_column: text
ood_test: [demo_film_reviews]
