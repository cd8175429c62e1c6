// The cases that need what some platform lacks: by need, then by a part of the file's name, the start of each name.
export const NEEDS = {};
