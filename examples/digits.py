"""Train a small convolutional network on the 8 by 8 handwritten digits that come with scikit-learn."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import trange

import tangential as tg
from tangential.layers import Conv2D, Dense, Flatten, MaxPool2D, Sequential, relu
from tangential.losses import softmax_cross_entropy
from tangential.optimizers import Adam

EPOCHS = 12
BATCH = 32


def loss(model, images, labels):
    return softmax_cross_entropy(model(images), labels)


def accuracy(model, images, labels):
    return np.mean(model(images).argmax(axis=1) == labels)


def plot(losses, accuracies, destination):
    figure = Figure(figsize=(8, 3), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.semilogy(np.linspace(0, EPOCHS, len(losses)), losses, linewidth=0.7)
    left.set(xlabel="Epoch", ylabel="Loss on each batch")
    right.plot(range(1, EPOCHS + 1), 100 * np.array(accuracies), "o-")
    right.set(xlabel="Epoch", ylabel="Held-out accuracy (%)")
    destination.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(destination, dpi=150)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plot", nargs="?", type=Path, default="build/digits.png", help="default: %(default)s")
    destination = parser.parse_args().plot

    digits = load_digits()
    pixels = (digits.images[..., None] / 16).astype(np.float32)
    images, test_images, labels, test_labels = train_test_split(pixels, digits.target, random_state=0)

    rng = np.random.default_rng(0)
    model = Sequential(
        Conv2D(1, 16, 3, relu, padding=1, rng=rng, dtype=np.float32),
        MaxPool2D(2),
        Flatten(),
        Dense(256, 64, relu, rng=rng, dtype=np.float32),
        Dense(64, 10, rng=rng, dtype=np.float32),
    )
    optimizer = Adam(model)
    losses, accuracies = [], []
    with trange(EPOCHS, unit="epoch") as epochs:
        for epoch in epochs:
            optimizer.learning_rate = 0.01 * (1 - epoch / EPOCHS)
            for batch in np.array_split(rng.permutation(len(images)), len(images) // BATCH):
                value, gradient = tg.value_with_gradient(loss)(model, images[batch], labels[batch])
                optimizer.update(model, along=gradient)
                losses.append(value)
            accuracies.append(accuracy(model, test_images, test_labels))
            epochs.set_postfix(accuracy=f"{accuracies[-1]:.1%}")

    print(f"Accuracy on {len(test_labels)} held-out digits: {accuracies[-1]:.1%}")
    plot(losses, accuracies, destination)
    print(f"Saved the plot to {destination}")


if __name__ == "__main__":
    main()
