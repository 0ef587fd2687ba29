# Tab completion for postern.
function __postern_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l program (string replace -r '^~/' -- $HOME/ $words[1])
    set -l answer ($program internal-complete $words[2..] "$current" 2>/dev/null)
    set -l flag (string match -r -- '^--[^=]*=' "$current")
    set -l value (string replace -r -- '^--[^=]*=' '' "$current")
    switch "$answer[1]"
        case files
            string join \n -- "$flag"(__fish_complete_path "$value")
        case directories
            string join \n -- "$flag"(__fish_complete_directories "$value")
        case 'command *'
            set -l first (math (string split ' ' $answer[1])[2] + 2)
            complete -C (string join ' ' -- (string escape -- $words[$first..]) "$current")
        case words
            string join \n -- "$flag"$answer[2..]
    end
end
complete -c postern -f -a '(__postern_complete)'
