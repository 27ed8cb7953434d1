"""Opens PaddlePaddle PIR models in `dj view`, from their JSON and without Paddle."""
