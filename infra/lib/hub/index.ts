export { NpmtailSource, type NpmtailSourceProps } from './source';
