"""Draws how many times better than the original each figure is, as an SVG bar chart."""

import math

ROW, LEFT, WIDTH, TOP = 24, 140, 520, 34


def bar_chart(sections):
    """Takes the ratios of each section, by its title.

    The scale is logarithmic, so that every bar starts at 1 and twice as good is always the same length.
    """
    rows = [row for title, ratios in sections.items() for row in [(title, None), *ratios.items()]]
    widest = max([2] + [ratio for _, ratio in rows if ratio])
    height = TOP + ROW * len(rows) + 8

    def x_of(ratio):
        return LEFT + WIDTH * math.log(max(ratio, 1)) / math.log(widest)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 70}" height="{height}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="20" font-weight="bold">Times better than the original skynet (log scale)</text>',
    ]
    for row, (name, ratio) in enumerate(rows):
        y = TOP + ROW * row
        if ratio is None:
            parts.append(f'<text x="{LEFT}" y="{y + 16}" font-style="italic">{name}</text>')
            continue
        end = x_of(ratio)
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 14}" text-anchor="end">{name}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{max(end - LEFT, 1):.0f}" height="{ROW - 6}" fill="#2f6fb0"/>',
            f'<text x="{end + 6:.0f}" y="{y + 14}">{ratio:.1f}×</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
