package image

const PinnedRelease = pinnedRelease
